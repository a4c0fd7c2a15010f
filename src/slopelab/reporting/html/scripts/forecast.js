// Entry point of the forecast report.
import { createForecastView } from "./groups/forecast_view.js";
import { setUpGroups } from "./groups/selector.js";
import { setUpPage } from "./page_setup.js";

setUpPage();
setUpGroups([createForecastView()]);
