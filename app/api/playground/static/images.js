// The prompt's images, which are dropped, pasted or chosen. They are too large to keep in a draft.

import { byId, element, linkButton } from "./dom.js";

export let attached = []; // Each has its file's name and type, and its data URL.

export function listen(onChange) {
  const show = (images) => {
    attached = images;
    const without = (image) => () => show(attached.filter((each) => each !== image));
    byId("images").replaceChildren(...attached.map((image) => preview(image, without(image))));
    onChange();
  };
  const attach = async (files) => {
    const results = await Promise.allSettled([...files].map(read));
    const faults = results.map(({ reason }) => reason?.message).filter(Boolean);
    byId("image-error").textContent = faults.join("\n");
    show([...attached, ...results.map(({ value }) => value).filter(Boolean)]);
  };
  const take = (event, { files }) => {
    if (!files.length) return;
    event.preventDefault(); // The browser would leave the page to show the file.
    attach(files);
  };
  document.addEventListener("dragover", (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
  document.addEventListener("drop", (event) => take(event, event.dataTransfer));
  document.addEventListener("paste", (event) => {
    // Cells or text from an office program come with a picture of themselves.
    if (!event.clipboardData.types.includes("text/rtf")) take(event, event.clipboardData);
  });
  byId("add-image").addEventListener("click", () => byId("image-files").click());
  byId("image-files").addEventListener("change", ({ target }) => {
    attach(target.files);
    target.value = ""; // The same file can then be chosen again.
  });
}

function read(file) {
  const { name, type } = file;
  return new Promise((resolve, reject) => {
    if (!type.startsWith("image/")) throw new Error(`${name} is not an image.`);
    const reader = new FileReader();
    reader.onload = () => resolve({ name, type, url: reader.result });
    reader.onerror = () => reject(new Error(`${name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

function preview({ name, url }, remove) {
  const picture = Object.assign(element("img"), { src: url, alt: name, title: name });
  const button = Object.assign(linkButton("Remove", remove), { ariaLabel: `Remove ${name}` });
  return element("figure", picture, button);
}
