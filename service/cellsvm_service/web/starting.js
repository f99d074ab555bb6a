// Sending a job.

import { call } from "./api.js";
import { link } from "./navigation.js";
import { announce } from "./widgets.js";

/**
 * Goes on to the job, or gives it to `onStarted`. A request that has been sent cannot be taken back, so if
 * the user has left meanwhile, its outcome is announced.
 */
export async function startJob(path, json, visit, onStarted = ({ id }) => visit.go("jobs", id, "new")) {
  try {
    const job = await call("POST", path, { json });
    if (visit.signal.aborted)
      announce("The job that you sent has started. ", link("Watch it", "jobs", job.id));
    else await onStarted(job);
  } catch (error) {
    if (!visit.signal.aborted) throw error;
    announce(`The job that you sent was not started. ${error.message}`);
  }
}
