import { svg } from "../shared/dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const TRAY = "M4 16v3a1 1 0 0 0 1 1h14a1 1 0 0 0 1-1v-3";
const FRAME = "M6 4h12a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2H6a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2z";

const PATHS = {
  alert: "M12 4 21 19.5H3zM12 10v4M12 17v.01",
  bolt: "M13 3 5 13.5h6L10.5 21 19 10h-6z",
  box: `M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5${ring(12, 12, 2.5)}`,
  camera: `M3 8h4l2-3h6l2 3h4v11H3z${ring(12, 13, 3.2)}`,
  chart: "M6 20v-8M12 20V4M18 20V9",
  check: "m5 12.5 4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6 6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  download: `${TRAY}M12 4v11M7.5 10.5 12 15l4.5-4.5`,
  fit: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  folder: "M3 5h6l2 3h10v11H3z",
  image: `${FRAME}M4 16l5-4.5 4 3.5 3-2.5 4 3.5${ring(15, 8.5, 1)}`,
  inbox: "M4 13 6.5 5h11L20 13v6H4zM4 13h4.5l1.5 2.5h4l1.5-2.5H20",
  left: "m14.5 5.5-6.5 6.5 6.5 6.5",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  minus: "M5 12h14",
  nothing: `${ring(12, 12, 8)}M6.5 17.5l11-11`,
  pencil: "M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
  plus: "M12 5v14M5 12h14",
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  redo: "m15 5 5 5-5 5M20 10H9a4.5 4.5 0 0 0 0 9h3",
  right: "m9.5 5.5 6.5 6.5-6.5 6.5",
  search: `${ring(11, 11, 6.5)}M16 16l4.5 4.5`,
  shield: "M12 3 19.5 6v6c0 4.5-3.5 7.5-7.5 9-4-1.5-7.5-4.5-7.5-9V6zM9 12l2.2 2.2L15.2 10",
  sparkle: "M11 4l2 6 6 2-6 2-2 6-2-6-6-2 6-2zM19 3v4M17 5h4",
  tag: "M4 4h7.5l9 9-7.5 7.5-9-9zM8.5 8.5v.01",
  tags: "M2.5 5H9l8 8-6.5 6.5-8-8zM6.5 9v.01M13.5 5l8 8-6.5 6.5",
  target: `${ring(12, 12, 8.5)}${ring(12, 12, 4)}M12 12v.01`,
  theme: `${ring(12, 12, 8.5)}M12 3.5v17M12 8h7M12 12h8.5M12 16h7`,
  trash: "M4 7h16M9.5 7V4h5v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
  undo: "m9 5-5 5 5 5M4 10h11a4.5 4.5 0 0 1 0 9h-3",
  upload: `${TRAY}M12 15V4M7.5 8.5 12 4l4.5 4.5`,
};

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
