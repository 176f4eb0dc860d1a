// The page's data, and helpers for text and numbers. Data only ever enters the page as text nodes.
"use strict";
const GW = {};

GW.byId = (id) => document.getElementById(id);
GW.data = JSON.parse(GW.byId("page-data").textContent);
GW.palette = JSON.parse(GW.byId("page-palette").textContent);

/** The typed arrays, by name, that Store.add kept under this handle. */
GW.unpack = (handle) => {
  if (!handle.decoded) {
    const types = { u1: Uint8Array, u2: Uint16Array, u4: Uint32Array, f4: Float32Array };
    const text = atob(GW.byId(`block-${handle.block}`).textContent);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    handle.decoded = {};
    for (const [name, [type, start, length]] of Object.entries(handle.arrays)) {
      handle.decoded[name] = new types[type](bytes.buffer, start, length);
    }
  }
  return handle.decoded;
};

/** For each column of a table that Store.add_table kept, a function from a row's number to its value. */
GW.columns = (handle) => Object.fromEntries(Object.entries(GW.unpack(handle)).map(([name, values]) => {
  const texts = handle.texts[name];
  return [name, texts ? (row) => texts[values[row]] ?? "" : (row) => values[row]];
}));

/** An element with these properties. Children that are strings become text. */
GW.element = (tag, properties = {}, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};

GW.range = (length) => Array.from({ length }, (_, index) => index);

/** Of the elements with data-`key`, show those with this value and hide the rest. */
GW.showOnly = (key, value) => {
  for (const element of document.querySelectorAll(`[data-${key}]`)) {
    element.hidden = element.getAttribute(`data-${key}`) !== String(value);
  }
};

GW.format = {
  count: (value) => (Number.isNaN(value) ? "–" : value.toLocaleString("en-US")),
  percent: (share) => (Number.isFinite(share) ? `${(100 * share).toFixed(1).replace("-", "−")}%` : "–"),

  /** A name cut to fit beside an axis. */
  short: (name, most = 24) => (name.length > most ? `${name.slice(0, most - 1)}…` : name),

  /** Three significant digits, or a dash for a missing value. */
  number(value) {
    if (!Number.isFinite(value)) return "–";
    const size = Math.abs(value);
    const text = size >= 999.5 ? GW.format.count(Math.round(size)) : size ? size.toPrecision(3) : "0";
    return (value < 0 ? "−" : "") + text;
  },

  /** A p-value from its −log10, which float32 can hold however small the p-value is. */
  pvalue(score) {
    if (score === Infinity) return "0";
    if (!Number.isFinite(score)) return "–";
    return score <= 3 ? (10 ** -score).toPrecision(2) : (10 ** -score).toExponential(1);
  },
};
