// The bar at the top of every page.

import { about, CLOUDS, TASKS } from "../model/about.js";
import { html, percent, put } from "../shared/dom.js";
import { badge, iconButton } from "./controls.js";
import { toast } from "./dialogs.js";
import { icon } from "./icons.js";
import { saveStatus } from "./saving.js";

const THEMES = { "light dark": "follows your system", light: "light", dark: "dark" };
const THEME_KEY = "cvsdk-1-theme";

const root = document.documentElement;
root.style.colorScheme = localStorage.getItem(THEME_KEY) ?? "light dark";

function nextTheme() {
  const names = Object.keys(THEMES);
  const theme = names[(names.indexOf(root.style.colorScheme) + 1) % names.length];
  localStorage.setItem(THEME_KEY, (root.style.colorScheme = theme));
  toast(`Theme: ${THEMES[theme]}`);
}

const logo = (...text) =>
  html(
    "a",
    { class: "logo", href: "#/", "aria-label": "All projects" },
    html("img", { src: "static/logo.svg", alt: "" }),
    text,
  );

const tab = (title, symbol, href, current, extra) =>
  html("a", { href, "aria-current": current && "page", "data-key": title }, icon(symbol), title, extra);

const layout = (identity, tabs, status) => [
  html("div", { class: "identity" }, identity),
  html("nav", { "aria-label": "Pages" }, tabs),
  html("div", { class: "row end" }, status, iconButton("theme", "Change the theme", nextTheme)),
];

export function homeBar(current) {
  const tabs = about.emulator && [
    tab("Projects", "folder", "#/", current === "projects"),
    tab("Emulator", "pulse", "#/emulator", current === "emulator"),
  ];
  return layout(logo("cvsdk"), tabs, about.version && html("span", { class: "muted" }, `v${about.version}`));
}

export function projectBar(project, pages, current, signal) {
  const progress = html("span", { class: "progress-note" });
  project.watch(["progress"], signal, () => put(progress, project.training && percent(project.training.progress)));
  const tabs = Object.entries(pages).map(([name, page]) =>
    tab(page.title, page.icon, `#/${project.path}/${name}`, name === current, name === "train" && progress),
  );
  const identity = [logo(), html("strong", { title: project.name }, project.name), badge(TASKS[project.task].title)];
  const status = project.editable
    ? saveStatus(project, signal)
    : badge([icon("lock"), `${CLOUDS[project.source]}, read-only`], "accent");
  return layout(identity, tabs, status);
}
