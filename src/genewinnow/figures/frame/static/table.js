// A searchable, sortable table that only ever builds one page of rows.
"use strict";

/**
 * Fills the `table` macro's element. Rows are numbers, which the caller's functions look up.
 * A column is {title, value(row), text(value, row)?, style(row)?, numeric?, descending?, reversed?, hint?, minor?, searched?}.
 * `descending` sorts from the top at first click; `reversed` says that the text falls as the value rises.
 * `minor` columns are hidden on phones. The first column names the row. The search reads it, and any that is `searched`.
 */
GW.Table = class {
  constructor(id, { pageSize = 10, noun = "rows", onPick = null } = {}) {
    Object.assign(this, { root: GW.byId(id), pageSize, noun, onPick, page: 0, picked: null, order: null });
    this.search = this.root.querySelector("input");
    this.search.addEventListener("input", () => this.refresh());
    this.root.querySelector(".previous").addEventListener("click", () => this.turnTo(this.page - 1));
    this.root.querySelector(".next").addEventListener("click", () => this.turnTo(this.page + 1));
  }

  /** Show these rows, in this order until a column is sorted. The search and the sorting carry over. */
  show(columns, rows) {
    Object.assign(this, { columns, rows });
    const heads = columns.map((column) => {
      const button = GW.element("button", { type: "button", className: "link" }, column.title);
      const head = GW.element("th", { scope: "col", title: column.hint ?? "" }, button);
      head.classList.toggle("number", Boolean(column.numeric));
      head.classList.toggle("minor", Boolean(column.minor));
      head.addEventListener("click", () => this.sortBy(column));
      return head;
    });
    this.root.querySelector("thead tr").replaceChildren(...heads);
    this.refresh();
  }

  sortBy({ title, descending }) {
    const sign = this.order?.title === title ? -this.order.sign : descending ? -1 : 1;
    this.order = { title, sign };
    this.refresh();
  }

  refresh() {
    const column = this.columns.find(({ title }) => title === this.order?.title);
    this.visible = column ? this.sorted(this.matching(), column) : this.matching();
    this.root.querySelectorAll("th").forEach((head, index) => {
      if (this.columns[index] !== column) return head.removeAttribute("aria-sort");
      const rising = this.order.sign > 0 !== Boolean(column.reversed);
      head.setAttribute("aria-sort", rising ? "ascending" : "descending");
    });
    this.turnTo(0);
  }

  /** The rows whose name holds any of the comma-separated terms, exact matches first. */
  matching() {
    const terms = this.search.value.toLowerCase().split(",").map((term) => term.trim()).filter(Boolean);
    if (!terms.length) return this.rows;
    const [exact, partial] = [[], []];
    const searched = this.columns.filter((column, index) => index === 0 || column.searched);
    for (const row of this.rows) {
      const names = searched.map((column) => column.value(row).toLowerCase());
      if (names.some((name) => terms.includes(name))) exact.push(row);
      else if (names.some((name) => terms.some((term) => name.includes(term)))) partial.push(row);
    }
    return exact.concat(partial);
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

  turnTo(page) {
    this.page = page;
    const [start, total] = [page * this.pageSize, this.visible.length];
    const rows = this.visible.slice(start, start + this.pageSize);
    this.root.querySelector("tbody").replaceChildren(...rows.map((row) => this.line(row)));
    const [first, last, all] = [start + 1, start + rows.length, total].map(GW.format.count);
    const status = total ? `${first}–${last} of ${all} ${this.noun}` : `No ${this.noun} match`;
    this.root.querySelector("[role=status]").textContent = status;
    this.root.querySelector(".previous").disabled = page === 0;
    this.root.querySelector(".next").disabled = start + this.pageSize >= total;
  }

  line(row) {
    const cells = this.columns.map((column, index) => {
      const value = column.value(row);
      let content = (column.text ?? (column.numeric ? GW.format.number : String))(value, row);
      if (index === 0 && this.onPick) content = GW.element("button", { type: "button", className: "link" }, content);
      const className = `${column.numeric ? "number" : ""} ${column.minor ? "minor" : ""} ${column.style?.(row) ?? ""}`;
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
GW.idColumn = (value) => ({ title: "Name in the input", value, minor: true, searched: true, style: () => "muted" });

/** A column of p-values, from a function that gives their −log10. */
GW.pvalueColumn = (title, value, hint) => ({
  title, value, hint, text: GW.format.pvalue, numeric: true, descending: true, reversed: true,
});
