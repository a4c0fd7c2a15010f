// Entry point of the run report.
import { setUpDescent } from "./descent/controller.js";
import { getElement, readEmbeddedJson } from "./dom.js";
import { createFitView } from "./groups/fit_view.js";
import { createForecastView } from "./groups/forecast_view.js";
import { setUpGroups } from "./groups/selector.js";
import { setUpPage } from "./page_setup.js";
import { setUpPredictionForm } from "./predict/form.js";

setUpPage();
if (getElement("terms")) {
  const setModel = setUpPredictionForm();
  setModel(JSON.parse(getElement("terms").textContent), []);
}
if (getElement("group-data")) {
  const views = [];
  if (getElement("forecast-section")) views.push(createForecastView());
  if (getElement("group-fit")) views.push(createFitView());
  setUpGroups(views);
}
setUpDescent(readEmbeddedJson(getElement("descent")));
