// Entry point of a page that has only static charts and tables.
import { setUpPage } from "./page_setup.js";

setUpPage();
