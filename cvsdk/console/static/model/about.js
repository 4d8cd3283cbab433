// What the server says of itself, and the words for its terms.

import { api } from "./api.js";

export const about = {
  async load() {
    if (!this.version) Object.assign(this, await api.get("about"));
  },
};

export const CLOUDS = { azure: "Azure", aws: "AWS", google: "Google" };

export const TASKS = {
  classification: {
    title: "Classification",
    icon: "tag",
    hint: "One label for each image: is this an apple or a pear?",
  },
  multilabel: {
    title: "Multilabel",
    icon: "tags",
    hint: "Any number of labels for each image: which fruits are in the bowl?",
  },
  detection: { title: "Detection", icon: "box", hint: "A box around each object: where are the apples, and how many?" },
};
