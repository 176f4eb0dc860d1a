// A stand-in for a canvas, which keeps what is painted on it as SVG. So a figure has one painter for the screen and for files.
"use strict";
GW.SvgCanvas = class {
  #ruler = document.createElement("canvas").getContext("2d");
  #root;
  #saved = [];
  #path = "";
  pen = { transform: "", dash: [] };
  fillStyle = "#000";
  strokeStyle = "#000";
  lineWidth = 1;
  globalAlpha = 1;
  font = "";
  textAlign = "left";
  textBaseline = "alphabetic";

  constructor(width, height) {
    Object.assign(this, { width, height, canvas: this });
    this.#root = this.#node("svg", { width, height, viewBox: `0 0 ${width} ${height}`, "stroke-linejoin": "round" });
  }

  #node(tag, attributes) {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (value !== "") node.setAttribute(name, typeof value === "number" ? this.#round(value) : value);
    }
    return node;
  }

  #add(tag, attributes) {
    const opacity = this.globalAlpha < 1 ? this.globalAlpha : "";
    return this.#root.appendChild(this.#node(tag, { ...attributes, opacity, transform: this.pen.transform }));
  }

  #round(value) {
    return Math.round(100 * value) / 100;
  }

  /** A canvas skips a step to a place that is not a number. */
  #step(letter, x, y) {
    if (Number.isFinite(x + y)) this.#path += `${this.#path ? letter : "M"}${this.#round(x)} ${this.#round(y)}`;
  }

  getContext() { return this; }
  save() { this.#saved.push({ ...this, pen: { ...this.pen } }); }
  restore() { Object.assign(this, this.#saved.pop()); }
  translate(x, y) { this.pen.transform += `translate(${this.#round(x)} ${this.#round(y)})`; }
  rotate(angle) { if (angle) this.pen.transform += ` rotate(${this.#round((angle * 180) / Math.PI)})`; }
  setLineDash(dash) { this.pen.dash = dash; }
  beginPath() { this.#path = ""; }
  moveTo(x, y) { this.#step("M", x, y); }
  lineTo(x, y) { this.#step("L", x, y); }
  clearRect() { this.#root.replaceChildren(); }

  // The file is never scaled or clipped, and a halo would double each name for whoever edits it.
  setTransform() {}
  resetTransform() {}
  rect() {}
  clip() {}
  strokeText() {}

  /** Only whole circles are painted. */
  arc(x, y, radius) {
    const r = this.#round(radius);
    this.#step("M", x - r, y);
    if (this.#path) this.#path += `a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0z`;
  }

  fill() {
    if (this.#path) this.#add("path", { d: this.#path, fill: this.fillStyle });
  }

  stroke() {
    const style = { stroke: this.strokeStyle, "stroke-width": this.lineWidth, "stroke-dasharray": this.pen.dash.join(" ") };
    if (this.#path) this.#add("path", { d: this.#path, fill: "none", ...style });
  }

  fillRect(x, y, width, height) {
    if (!Number.isFinite(x + y + width + height)) return;
    const sides = { x: Math.min(x, x + width), y: Math.min(y, y + height), width: Math.abs(width), height: Math.abs(height) };
    this.#add("rect", { ...sides, fill: this.fillStyle, "shape-rendering": "crispEdges" });
  }

  measureText(text) {
    this.#ruler.font = this.font;
    return this.#ruler.measureText(text);
  }

  /** The baseline is worked out here, since drawing programs differ on SVG's own settings. */
  fillText(text, x, y) {
    const [, weight, size, family] = this.font.match(/(bold)? ?([\d.]+)px (.+)/);
    const drop = { top: 0.8, middle: 0.35, bottom: -0.2 }[this.textBaseline] ?? 0;
    const anchor = { center: "middle", right: "end" }[this.textAlign] ?? "";
    const font = { "font-family": family, "font-size": size, "font-weight": weight ?? "" };
    const node = this.#add("text", { x, y: y + drop * size, fill: this.fillStyle, "text-anchor": anchor, ...font });
    node.textContent = String(text).replace(/\p{Cc}/gu, " "); // XML allows no control characters
  }

  toBlob(use) {
    use(new Blob([new XMLSerializer().serializeToString(this.#root)], { type: "image/svg+xml" }));
  }
};
