// Where a saved report starts.

import { reportView } from "./report.js";

document.querySelector("main").append(reportView(JSON.parse(document.getElementById("report").textContent)));
