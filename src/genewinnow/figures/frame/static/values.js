// A chart's marks as a table, for the keyboard, a screen reader or a spreadsheet.
"use strict";
GW.valuesOf = ({ x, y, marks, remarks }) => {
  const { cell, box } = GW.marks;
  const read = (axis, value) => (axis.names ? axis.names[Math.round(value)] ?? "" : value);
  const hasPoints = marks.some(({ kind }) => kind === "Points");
  // Rings and lines without a label only point to other marks.
  const isPointer = ({ kind, shape, label }) => !label && (shape === "ring" || (kind === "Line" && hasPoints));
  const listed = marks.filter((mark) => !["Guide", "Labels"].includes(mark.kind) && mark.opacity > 0 && !isPointer(mark));
  const entries = [];
  const byPlace = new Map();

  function add(mark, row, values) {
    const name = String(cell(mark.names, row) ?? "");
    const remark = remarks.length && remarks[y.names.indexOf(values.y)];
    const note = [...new Set([mark.texts?.[row], cell(mark.notes, row), remark].filter(Boolean))].join("; ");
    entries.push({ row, isPickable: Boolean(mark.names), name, note, label: mark.label, shade: mark.shades?.[row], ...values });
    return entries.at(-1);
  }

  for (const mark of listed.filter(({ kind }) => kind !== "Intervals")) {
    for (const row of mark.rows) {
      const [left, right, bottom, top] = box(mark, row);
      const at = { x: (left + right) / 2, y: (bottom + top) / 2 };
      const [low, high] = mark.across ? [left, right] : [bottom, top];
      if (mark.kind === "Bars") at[mark.across ? "x" : "y"] = cell(mark.length, row);
      if (Number.isNaN(at.x + at.y)) continue;
      const entry = add(mark, row, { x: read(x, at.x), y: read(y, at.y), ...(mark.kind === "Bars" && mark.base && { low, high }) });
      if (mark.x) byPlace.set(`x ${row} ${at.x}`, entry).set(`y ${row} ${at.y}`, entry);
    }
  }
  for (const mark of listed.filter(({ kind }) => kind === "Intervals")) {
    const [side, along] = mark.across ? ["y", "x"] : ["x", "y"];
    const axes = { x, y };
    for (const row of mark.rows) {
      const [at, low, high] = [mark.at, mark.low, mark.high].map((column) => cell(column, row));
      const place = { [side]: read(axes[side], at) };
      if (axes[along].names) add(mark, row, { ...place, [along]: read(axes[along], (low + high) / 2), label: mark.label || "stroke" });
      else Object.assign(byPlace.get(`${side} ${row} ${at}`) ?? add(mark, row, place), { low, high });
    }
  }

  const text = (title, key) => ({ title, key, searched: true, value: (at) => entries[at][key] ?? "" });
  const number = (title, key, more) => GW.numberColumn(title, (at) => entries[at][key] ?? NaN, { key, ...more });
  const digits = ({ numbers }) => (numbers === "percent" ? { text: GW.format.percent } : {});
  const ofAxis = (axis, key) => (axis.names ? text(axis.title || (key === "x" ? "Column" : "Row"), key) : number(axis.title || key, key, digits(axis)));
  const ranged = digits(listed.some(({ across }) => across) ? x : y);
  const columns = [
    text("Name", "name"),
    ...(y.names ? [ofAxis(y, "y"), ofAxis(x, "x")] : [ofAxis(x, "x"), ofAxis(y, "y")]),
    number("From", "low", ranged),
    number("To", "high", ranged),
    number(listed.find(({ ramp }) => ramp)?.ramp.title || "Value", "shade"),
    text("Key", "label"),
    text("Note", "note"),
  ];
  const repeats = entries.every(({ name, x: across, y: up }) => name === across || name === up);
  const isFilled = ({ key }) => !(key === "name" && repeats) && entries.some((entry) => (entry[key] ?? "") !== "");
  return { entries, columns: columns.filter(isFilled) };
};
