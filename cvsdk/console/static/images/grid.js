// The thumbnails. Only the rows in view exist as elements, so the number of images hardly matters.

import { html, restyle } from "../shared/dom.js";
import { shortcuts } from "../ui/lifetime.js";
import { createTile } from "./tile.js";

const MIN_WIDTH = 168;
const GAP = 14;
const CAPTION_HEIGHT = 58;
const SPARE_ROWS = 2;

export class Grid {
  images = [];
  selected = new Set();
  #tiles = new Map();
  /** The place of the keyboard's cursor, and where a range with Shift begins. */
  #cursor = 0;
  #anchor = 0;
  #columns = 1;
  #rowHeight = 1;
  #project;
  #handlers;
  #sheet = html("div", { class: "tile-sheet" });

  constructor(project, signal, handlers) {
    this.#project = project;
    this.#handlers = handlers;
    const properties = {
      class: "tile-grid",
      role: "listbox",
      tabindex: 0,
      "aria-label": "Images",
      "aria-multiselectable": "true",
    };
    const listeners = { onscroll: () => this.#draw(), onkeydown: shortcuts((key) => this.#actionFor(key)) };
    this.element = html("div", { ...properties, ...listeners }, this.#sheet);
    const observer = new ResizeObserver(() => this.#draw());
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  show(images) {
    this.images = images;
    this.#cursor = Math.max(0, Math.min(this.#cursor, images.length - 1));
    // An action must never reach an image that is out of the list.
    this.select(images.filter((image) => this.selected.has(image)));
  }

  select(images) {
    this.selected = new Set(images);
    this.#draw();
    this.#handlers.onSelect();
  }

  reveal(image) {
    if (this.images.includes(image)) this.#moveTo(this.images.indexOf(image));
  }

  #draw() {
    const { scrollTop, clientHeight } = this.element;
    const room = this.#sheet.clientWidth + GAP;
    this.#columns = Math.max(2, Math.floor(room / (MIN_WIDTH + GAP)));
    const width = Math.max(0, room / this.#columns - GAP);
    this.#rowHeight = Math.round(0.75 * width) + CAPTION_HEIGHT + GAP;
    const height = Math.ceil(this.images.length / this.#columns) * this.#rowHeight;
    restyle(this.#sheet, {
      height: `${height}px`,
      "--tile-width": `${width}px`,
      "--tile-height": `${this.#rowHeight - GAP}px`,
    });

    const first = Math.max(0, Math.floor(scrollTop / this.#rowHeight) - SPARE_ROWS) * this.#columns;
    const end = (Math.ceil((scrollTop + clientHeight) / this.#rowHeight) + SPARE_ROWS) * this.#columns;
    const inView = new Set(this.images.slice(first, end));
    for (const [image, tile] of this.#tiles) {
      if (inView.has(image)) continue;
      tile.dispose();
      this.#tiles.delete(image);
    }
    [...inView].forEach((image, offset) => {
      const element = this.#tileAt(image, first + offset, width);
      if (this.#sheet.children[offset] !== element)
        this.#sheet.insertBefore(element, this.#sheet.children[offset] ?? null);
    });
    this.element.setAttribute("aria-activedescendant", `tile-${this.#cursor}`);
  }

  #tileAt(image, at, width) {
    if (!this.#tiles.has(image))
      this.#tiles.set(
        image,
        createTile(this.#project, image, (event) => this.#click(event, image)),
      );
    const { element, update } = this.#tiles.get(image);
    update();
    Object.assign(element, {
      id: `tile-${at}`,
      ariaSelected: this.selected.has(image),
      ariaPosInSet: at + 1,
      ariaSetSize: this.images.length,
    });
    element.classList.toggle("cursor", at === this.#cursor);
    element.style.translate = `${(at % this.#columns) * (width + GAP)}px ${Math.floor(at / this.#columns) * this.#rowHeight}px`;
    return element;
  }

  #click(event, image) {
    this.#cursor = this.images.indexOf(image);
    const picking = event.ctrlKey || event.metaKey || this.selected.size > 0 || event.target.closest(".tick");
    if (!this.#project.editable || !(picking || event.shiftKey)) this.#handlers.onOpen(image);
    else if (event.shiftKey && this.selected.size > 0) this.#extend();
    else this.#toggle();
  }

  #toggle() {
    const image = this.images[(this.#anchor = this.#cursor)];
    if (!this.selected.delete(image)) this.selected.add(image);
    this.select(this.selected);
  }

  #extend() {
    const [from, to] = [this.#anchor, this.#cursor].sort((one, other) => one - other);
    this.select([...this.selected, ...this.images.slice(from, to + 1)]);
  }

  #moveTo(at) {
    this.#cursor = Math.max(0, Math.min(at, this.images.length - 1));
    const top = Math.floor(this.#cursor / this.#columns) * this.#rowHeight;
    const { scrollTop, clientHeight } = this.element;
    this.element.scrollTop = Math.min(top, Math.max(scrollTop, top + this.#rowHeight + GAP - clientHeight));
    this.#draw();
  }

  #actionFor(key) {
    if (this.images.length === 0) return null;
    const page = this.#columns * Math.floor(this.element.clientHeight / this.#rowHeight);
    const steps = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -this.#columns,
      ArrowDown: this.#columns,
      PageUp: -page,
      PageDown: page,
      Home: -Infinity,
      End: Infinity,
    };
    if (key in steps) return () => this.#moveTo(this.#cursor + steps[key]);
    if (key === "Enter") return () => this.#handlers.onOpen(this.images[this.#cursor]);
    if (!this.#project.editable) return null;
    const step = steps[key.replace("Shift+", "")];
    const stretch = () => {
      this.#anchor = this.#cursor;
      this.#moveTo(this.#cursor + step);
      this.#extend();
    };
    return key === " " ? () => this.#toggle() : step && stretch;
  }
}
