// Getting files from the user, as a list of {path, file}.

import { html } from "../shared/dom.js";

/** Opens the system's chooser. `attributes` are those of a file input. */
export function chooseFiles(attributes) {
  return new Promise((resolve) => {
    const done = () => resolve([...input.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
    const input = html("input", { type: "file", onchange: done, oncancel: done, ...attributes });
    input.click();
  });
}

/** Lets files and folders be dropped on `target`, which has the class "dropping" while they hover. */
export function acceptDrops(target, onDrop) {
  target.addEventListener("dragover", (event) =>
    target.classList.toggle("dropping", event.dataTransfer.types.includes("Files")),
  );
  target.addEventListener(
    "dragleave",
    (event) => target.contains(event.relatedTarget) || target.classList.remove("dropping"),
  );
  target.addEventListener("drop", async (event) => {
    target.classList.remove("dropping");
    const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
    // The items are gone once this listener has returned, so all are taken before anything is awaited.
    const found = items.map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? walk(entry) : { path: file.name, file };
    });
    if (found.length > 0) await onDrop((await Promise.all(found)).flat());
  });
}

async function walk(entry) {
  if (entry.isFile)
    return [{ path: entry.fullPath.slice(1), file: await new Promise((...settle) => entry.file(...settle)) }];
  const reader = entry.createReader();
  const found = [];
  // A reader gives a hundred entries at a time.
  for (let batch; (batch = await new Promise((...settle) => reader.readEntries(...settle))).length > 0;) {
    found.push(await Promise.all(batch.map(walk)));
  }
  return found.flat(2);
}

export const download = (href, name) => html("a", { href, download: name }).click();
