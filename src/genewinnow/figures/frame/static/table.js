// A searchable, sortable table that only ever builds one page of rows.
"use strict";

/**
 * Fills the `table` macro's element. Rows are numbers, which the caller's functions look up.
 * A column is {title, value(row), text(value, row)?, style(row)?, numeric?, descending?, reversed?, hint?, searched?, exported?}.
 * `descending` sorts from the top at first click; `reversed` says that the text falls as the value rises.
 * `exported` maps headings to functions of the row, which a file has in the column's place.
 * The first column names the row. The search reads it, and any that is `searched`.
 */
GW.Table = class {
  static MOST_PRINTED = 500; // rows of a table that the reader has not searched, filtered or sorted

  constructor(id, { pageSize = 10, noun = "rows", onPick = null, title = null } = {}) {
    Object.assign(this, { root: GW.byId(id), pageSize, noun, onPick, page: 0, picked: null, columns: [], rows: [], visible: [], missing: [] });
    this.search = this.root.querySelector("input");
    this.search.addEventListener("input", () => this.refresh());
    this.root.querySelector(".previous").addEventListener("click", () => this.turnTo(this.page - 1));
    this.root.querySelector(".next").addEventListener("click", () => this.turnTo(this.page + 1));
    this.root.querySelector(".pager").append(GW.tableTools(() => this.exported(), title ?? (() => `${GW.headingOf(this.root)} ${noun}`)));

    this.search.value = GW.link.keep(`${id}.find`, () => this.search.value) ?? "";
    const order = GW.link.keep(`${id}.sort`, () => (this.order ? `${this.order.sign < 0 ? "-" : "_"}${this.order.title}` : ""));
    this.order = order && { title: order.slice(1), sign: order[0] === "-" ? -1 : 1 };
    const page = Number(GW.link.keep(`${id}.page`, () => (this.page ? this.page + 1 : "")));
    if (Number.isInteger(page) && page > 0) addEventListener("load", () => this.turnTo(page - 1));

    addEventListener("beforeprint", () => this.turnTo(this.page, true));
    addEventListener("afterprint", () => this.turnTo(this.page, false));
    matchMedia("print").addEventListener("change", ({ matches }) => this.turnTo(this.page, matches));
  }

  /** Show these rows, in this order until a column is sorted. The search and the sorting carry over, and with `stay` the page. */
  show(columns, rows, { stay = false } = {}) {
    Object.assign(this, { columns, rows });
    const heads = columns.map((column) => {
      const button = GW.element("button", { type: "button", className: "link" }, column.title);
      const head = GW.element("th", { scope: "col", title: column.hint ?? "" }, button);
      head.classList.toggle("number", Boolean(column.numeric));
      head.addEventListener("click", () => this.sortBy(column));
      return head;
    });
    this.root.querySelector("thead tr").replaceChildren(...heads);
    this.refresh(stay ? this.page : 0);
  }

  /** The headings, and then every row that passes the search, in the order shown. */
  exported() {
    const fields = this.columns.flatMap(({ title, value, exported }) => (exported ? Object.entries(exported) : [[title, value]]));
    // The page holds float32, whose further digits are noise.
    const exact = (value) => (typeof value === "number" && !Number.isSafeInteger(value) ? Number(value.toPrecision(7)) : value);
    return [fields.map(([title]) => title), ...Array.from(this.visible, (row) => fields.map(([, value]) => exact(value(row))))];
  }

  sortBy({ title, descending }) {
    const sign = this.order?.title === title ? -this.order.sign : descending ? -1 : 1;
    this.order = { title, sign };
    this.refresh();
  }

  refresh(page = 0) {
    const column = this.columns.find(({ title }) => title === this.order?.title);
    const searched = this.columns.filter((each, index) => !each.numeric && (index === 0 || each.searched));
    const { rows, missing } = GW.search(this.search.value, this.rows, (row) => searched.map(({ value }) => value(row)));
    Object.assign(this, { missing, visible: column ? this.sorted(rows, column) : rows });
    this.root.querySelectorAll("th").forEach((head, index) => {
      if (this.columns[index] !== column) return head.removeAttribute("aria-sort");
      const rising = this.order.sign > 0 !== Boolean(column.reversed);
      head.setAttribute("aria-sort", rising ? "ascending" : "descending");
    });
    this.turnTo(page);
  }

  /** Missing values come last in either direction. */
  sorted(rows, column) {
    const [present, missing] = [[], []];
    for (const row of rows) {
      const value = column.value(row);
      if (value === undefined || value === "" || Number.isNaN(value)) missing.push(row);
      else present.push({ row, key: column.numeric ? value : value.toLowerCase() });
    }
    present.sort((a, b) => this.order.sign * (a.key < b.key ? -1 : a.key > b.key ? 1 : 0));
    return present.map(({ row }) => row).concat(missing);
  }

  /** Highlight a row, and turn to its page if it is listed. */
  pick(row) {
    this.picked = row;
    const position = this.visible.indexOf(row);
    const page = position < 0 ? this.page : Math.floor(position / this.pageSize);
    if (page !== this.page) return this.turnTo(page);
    // Rows that stay are not rebuilt, which would lose the keyboard's focus.
    this.root.querySelectorAll("tbody tr").forEach((line, index) => {
      line.setAttribute("aria-current", page * this.pageSize + index === position);
    });
  }

  /** On paper a table has all its rows, but for a long one that the reader has left alone. */
  turnTo(page, isPrinted = false) {
    const total = this.visible.length;
    const isTouched = this.search.value || this.order || [...this.root.querySelectorAll("select")].some((menu) => menu.selectedIndex > 0);
    const isWhole = isPrinted && (isTouched || total <= GW.Table.MOST_PRINTED);
    this.page = Math.min(page, Math.max(Math.ceil(total / this.pageSize) - 1, 0));
    const start = isWhole ? 0 : this.page * this.pageSize;
    const rows = this.visible.slice(start, isWhole ? total : start + this.pageSize);
    const body = this.root.querySelector("tbody");
    const focused = [...body.rows].findIndex((line) => line.contains(document.activeElement));
    body.replaceChildren();
    for (const row of rows) body.append(this.line(row));
    body.rows[focused]?.querySelector("button")?.focus({ preventScroll: true });
    const [first, last, all] = [start + 1, start + rows.length, total].map(GW.format.count);
    const status = [total ? `${first}–${last} of ${all} ${this.noun}` : `No ${this.noun} match`];
    const more = this.missing.length > 20 ? ` and ${this.missing.length - 20} more` : "";
    if (this.missing.length) status.push(`Not listed: ${this.missing.slice(0, 20).join(", ")}${more}`);
    if (isPrinted && !isWhole) status.push("Filter or sort this table to print all of it");
    this.root.querySelector("[role=status]").textContent = status.join(". ");
    this.root.querySelector(".previous").disabled = this.page === 0;
    this.root.querySelector(".next").disabled = (this.page + 1) * this.pageSize >= total;
    this.root.classList.toggle("one-page", total <= this.pageSize);
    GW.fitTable(this.root.querySelector(".scroll"));
  }

  line(row) {
    const cells = this.columns.map((column, index) => {
      const value = column.value(row);
      let content = (column.text ?? (column.numeric ? GW.format.number : String))(value, row);
      if (index === 0 && this.onPick) content = GW.element("button", { type: "button", className: "link" }, content);
      const className = `${column.numeric ? "number" : ""} ${column.style?.(row) ?? ""}`;
      return GW.element("td", { className }, content);
    });
    const line = GW.element("tr", { className: this.onPick ? "pickable" : "" }, ...cells);
    line.setAttribute("aria-current", row === this.picked);
    if (this.onPick) line.addEventListener("click", () => this.onPick(row));
    return line;
  }
};

/** A column of numbers, which sorts from the top. */
GW.numberColumn = (title, value, options = {}) => ({ title, value, numeric: true, descending: true, ...options });

/** The genes' names in the input, beside their symbols. */
GW.idColumn = (value) => ({ title: "Name in the input", value, searched: true, style: () => "muted" });

/** A column of p-values, from a function that gives their −log10. */
GW.pvalueColumn = (title, value, hint) => ({
  title, value, hint, text: GW.format.pvalue, numeric: true, descending: true, reversed: true,
  exported: { [title]: (row) => (value(row) > 300 ? GW.format.pvalue(value(row)) : 10 ** -value(row)) },
});

/** A column of 95% intervals, which sorts by their width. A file has a column for each end. */
GW.intervalColumn = (low, high, text = GW.format.number) => ({
  title: "95% interval", hint: "Sorts by width", numeric: true,
  value: (row) => high(row) - low(row),
  text: (width, row) => (Number.isNaN(width) ? "–" : `${text(low(row), row)} to ${text(high(row), row)}`),
  exported: { "95% low": low, "95% high": high },
});
