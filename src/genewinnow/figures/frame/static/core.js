// The page's data, and helpers for text and numbers. Data only ever enters the page as text nodes.
"use strict";
const GW = {};

GW.byId = (id) => document.getElementById(id);
GW.data = JSON.parse(GW.byId("page-data").textContent);

/** A part of GW.data, with the arrays that Store.pack put away in their places. Each is decoded once. */
GW.unpack = (() => {
  const TYPES = { u1: Uint8Array, u2: Uint16Array, u4: Uint32Array, f4: Float32Array };
  const texts = JSON.parse(GW.byId("page-texts").textContent);
  const blocks = GW.byId("page-arrays").textContent.trim().split("\n");
  const decoded = [];
  const unpacked = new WeakMap();

  function decode(block) {
    const [type, content, length] = block.split(":");
    if (type === "range") return Uint32Array.from({ length }, (_, at) => Number(content) + at);
    if (Uint8Array.fromBase64) return new TYPES[type](Uint8Array.fromBase64(content).buffer);
    const text = atob(content);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    return new TYPES[type](bytes.buffer);
  }

  function open(value) {
    if (Array.isArray(value)) return value.map(GW.unpack);
    if (!("$" in value)) return Object.fromEntries(Object.entries(value).map(([name, part]) => [name, GW.unpack(part)]));
    const numbers = (decoded[value.$] ??= decode(blocks[value.$]));
    if (value.text) return Array.from(numbers, (code) => texts[code]);
    if (!("step" in value)) return numbers;
    return new Float32Array(numbers).map((level) => (level ? value.low + (level - 1) * value.step : NaN));
  }

  return (value) => {
    if (value === null || typeof value !== "object") return value;
    if (!unpacked.has(value)) unpacked.set(value, open(value));
    return unpacked.get(value);
  };
})();

/** For each column of a packed table, a function from a row's number to its value. */
GW.columns = (table) => Object.fromEntries(
  Object.entries(GW.unpack(table.columns)).map(([name, values]) => [name, (row) => values[row]]),
);

/** The different values in a column of a packed table, in order of appearance. */
GW.distinct = (table, name) => [...new Set(GW.unpack(table.columns[name]))];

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

  /** A long name loses its middle, since names often differ only at the end. */
  short(name, most) {
    const tail = Math.floor(most / 3);
    return name.length > most ? `${name.slice(0, most - tail - 1)}…${name.slice(-tail)}` : name;
  },

  /** Three significant digits, or a dash for a missing value. */
  number(value) {
    if (!Number.isFinite(value)) return "–";
    const size = Math.abs(value);
    const text = size >= 999.5 ? GW.format.count(Math.round(size)) : size >= 1e-4 ? size.toPrecision(3) : size ? size.toExponential(2) : "0";
    return (value < 0 ? "−" : "") + text;
  },

  /** A p-value from its −log10, which float32 can hold however small the p-value is. */
  pvalue(score) {
    if (score === Infinity) return "0";
    if (!Number.isFinite(score)) return "–";
    if (score > 300) {  // too small for a number
      const [digits, power] = (10 ** (Math.floor(score) - score)).toExponential(1).split("e");
      return `${digits}e${Number(power) - Math.floor(score)}`;
    }
    return score <= 3 ? (10 ** -score).toPrecision(2) : (10 ** -score).toExponential(1);
  },
};
