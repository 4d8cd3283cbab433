import { html } from "../shared/dom.js";

const REFUSALS = {
  NotAllowedError: "The browser may not use the camera. Allow it in the address bar, and try again.",
  NotFoundError: "No camera is connected.",
  NotReadableError: "Another program is using the camera.",
};

/** A playing <video> of the camera, which is switched off with `signal`. */
export async function openCamera(signal) {
  if (!navigator.mediaDevices) {
    throw new Error(
      "Browsers offer the camera only to localhost and over HTTPS. Take the photos first, and add them as files.",
    );
  }
  const wish = { video: { width: { ideal: 1280 }, facingMode: "environment" } };
  const stream = await navigator.mediaDevices.getUserMedia(wish).catch((error) => {
    throw new Error(REFUSALS[error.name] ?? `The camera did not start: ${error.message}`, { cause: error });
  });
  const stop = () => stream.getTracks().forEach((track) => track.stop());
  if (signal.aborted) stop();
  signal.throwIfAborted();
  signal.addEventListener("abort", stop);
  const video = html("video", { playsinline: true, "aria-label": "Camera" });
  Object.assign(video, { srcObject: stream, muted: true });
  await video.play();
  return video;
}

/** The present frame, as a JPEG. */
export function snapshot(video) {
  const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
  canvas.getContext("2d").drawImage(video, 0, 0);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 });
}
