// Where a saved report starts.

import { parsed } from "./format.js";
import { reportView } from "./report.js";

document.querySelector("main").append(reportView(parsed(document.getElementById("report").textContent)));
