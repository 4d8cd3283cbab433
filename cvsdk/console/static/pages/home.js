// The list of projects.

import { about, CLOUDS, TASKS } from "../model/about.js";
import { same } from "../model/annotations.js";
import { api } from "../model/api.js";
import { count, html, put } from "../shared/dom.js";
import { awaiting, badge, button, choice, emptyState, field, muted, notice, pageHeader } from "../ui/controls.js";
import { ask } from "../ui/dialogs.js";
import { icon } from "../ui/icons.js";
import { poll } from "../ui/lifetime.js";

const POLL_MS = 2000;
const STEPS = [
  ["upload", "Add photos", "Drop in files, a folder or a zipped dataset, or use your camera."],
  ["tag", "Label them", "Tag many at once, or draw boxes. Your first model suggests the rest."],
  ["bolt", "Train", "On this machine, and see exactly where the model goes wrong."],
  ["download", "Take it with you", "One file that runs in Python and on a Raspberry Pi."],
];

export function homePage(signal) {
  const node = html("div");
  let listed = null;
  let cards = new Map();

  async function refresh() {
    const projects = await api.get("projects", signal);
    if (!same(projects, listed)) {
      listed = projects;
      cards = new Map(projects.map((project) => [project.id, cards.get(project.id) ?? card(project)]));
      put(node, projects.length > 0 ? list([...cards.values()]) : welcome());
    }
  }
  // One at a time, since a summary reads all of a project's labels. Only the emulator's change by themselves.
  async function summarise(all) {
    for (const one of cards.values()) if (all || one.changing) await one.summarise(signal).catch(() => {});
  }

  const loaded = awaiting("Loading", async () => {
    await refresh();
    summarise(true);
    poll(signal, POLL_MS, () => refresh().then(() => summarise(false)));
    return node;
  });
  return html("div", { class: "page" }, loaded);
}

const newProject = () => button("New project", create, { kind: "primary", icon: "plus" });

const list = (cards) => [
  pageHeader(
    "Projects",
    about.emulator
      ? "Those made through a cloud's API appear here by themselves."
      : "Each holds labelled photos, and the models trained on them.",
    newProject(),
  ),
  html(
    "div",
    { class: "projects" },
    cards.map(({ element }) => element),
  ),
];

function welcome() {
  const text = about.emulator
    ? "Projects made through Azure's, AWS's or Google's API appear here as soon as they exist. Or start one of your own."
    : "Teach a model to recognise your own things, from a few dozen photos. They never leave this machine.";
  const steps = STEPS.map(([symbol, title, hint]) =>
    html("li", { class: "card" }, icon(symbol), html("h3", {}, title), muted(hint)),
  );
  return [emptyState("box", "From photos to a model", text, newProject()), html("ol", { class: "steps" }, steps)];
}

function card(project) {
  const cover = html("div", { class: "cover" }, icon(TASKS[project.task].icon));
  const facts = muted("…");
  const state = html("span");
  const badges = html(
    "div",
    { class: "row" },
    badge(TASKS[project.task].title),
    CLOUDS[project.source] && badge(CLOUDS[project.source], "accent"),
    state,
  );
  const title = html("h2", { title: project.name }, project.name);
  const properties = { class: "card project", href: `#/projects/${project.id}/images`, "data-key": project.id };
  let shown = null;
  return {
    element: html("a", properties, cover, html("div", {}, title, facts, badges)),
    get changing() {
      return !shown || shown.training || project.source !== "local";
    },
    async summarise(signal) {
      const summary = await api.get(`projects/${project.id}/summary`, signal);
      const { images, labels, models, training, covers } = summary;
      put(facts, images ? `${count(images, "image")} · ${count(labels, "label")}` : "No images yet");
      put(state, training ? badge("Training", "warning") : models > 0 && badge(count(models, "model"), "good"));
      if (images && !same(covers, shown?.covers))
        put(
          cover,
          covers.map((src) => src && html("img", { src, alt: "" })),
        );
      shown = summary;
    },
  };
}

function create() {
  const name = html("input", {
    name: "name",
    required: true,
    autofocus: true,
    autocomplete: "off",
    placeholder: "Such as: fruit",
  });
  const tasks = Object.entries(TASKS).map(([task, { title, hint, icon }], at) =>
    choice("task", task, title, hint, { icon, checked: at === 0 }),
  );
  const fleeting =
    "This emulator forgets everything when it stops. For work that you want to keep, start it with --data, or use cvsdk console.";
  ask({
    title: "New project",
    body: [
      field("Name", name),
      html("fieldset", {}, html("legend", {}, "What should the model do?"), tasks),
      about.temporary && notice("alert", "warning", fleeting),
    ],
    confirm: "Create project",
    async submit(values) {
      const project = await api.post("projects", { name: values.name.trim(), task: values.task });
      location.hash = `#/projects/${project.id}/images`;
    },
  });
}
