// Taking things out of the page: files, the clipboard, and tables as TSV.
"use strict";
(() => {
  const { element } = GW;
  let fading;

  /** Tell the reader, and a screen reader, what a button did. */
  function say(text) {
    GW.byId("said").textContent = text;
    clearTimeout(fading);
    fading = setTimeout(() => (GW.byId("said").textContent = ""), 4000);
  }

  GW.copy = async (text, done) => {
    try {
      await navigator.clipboard.writeText(text);
      say(done);
    } catch {
      say("The browser does not let this page copy. Use Download for a table, and the address bar for a link.");
    }
  };

  /** The file is named after `title`. */
  GW.download = (blob, title, ending) => {
    const name = title.match(/[\p{L}\p{N}]+/gu)?.join("-").slice(0, 80) ?? "genewinnow";
    const href = URL.createObjectURL(blob);
    element("a", { href, download: `${name}.${ending}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };

  GW.tool = (text, title, onclick) => element("button", { type: "button", className: "tool", title, onclick }, text);

  /** As in the result's own files, text that a spreadsheet would run gets an apostrophe. */
  function field(value) {
    if (typeof value === "number") return Number.isNaN(value) ? "" : String(value);
    const text = (value ?? "").replaceAll("\r", "\n").replace(/^(?=\s*[=+\-@])/, "'");
    return /[\t\n"]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  }

  /** The buttons of a table. `read` gives its heading and then its rows, each of numbers and texts. */
  GW.tableTools = (read, title) => {
    const tsv = (rows) => rows.map((row) => `${row.map(field).join("\t")}\n`).join("");
    const copy = () => {
      const rows = read();
      GW.copy(tsv(rows), `Copied ${GW.format.count(rows.length - 1)} ${rows.length === 2 ? "row" : "rows"}.`);
    };
    const download = () => GW.download(new Blob([tsv(read())], { type: "text/tab-separated-values" }), title(), "tsv");
    return element("div", { className: "tools" },
      GW.tool("Copy", "Copy all of these rows, to paste into a spreadsheet", copy),
      GW.tool("Download", "Save all of these rows as a TSV file", download));
  };

  /** The words that head the part of the page where an element is. */
  GW.headingOf = (part) => {
    const headings = [part.closest(".card")?.querySelector("h3, summary"), part.closest("section")?.querySelector("h2")];
    return (headings.find(Boolean)?.textContent ?? document.title).replace(/\s+/g, " ").trim();
  };

  GW.byId("copy-methods")?.addEventListener("click", () => {
    const parts = document.querySelectorAll("#methods-text, #methods .references li");
    GW.copy([...parts].map((part) => part.textContent).join("\n\n"), "Copied the methods and their references.");
  });

  addEventListener("beforeprint", () => document.querySelectorAll("details[data-printed]").forEach((fold) => (fold.open = true)));

  // Spreadsheets read a number with a typographer's minus as text.
  document.addEventListener("copy", (event) => {
    const text = String(getSelection());
    if (!/−\d/.test(text)) return;
    event.clipboardData.setData("text/plain", text.replace(/−(?=\d)/g, "-"));
    event.preventDefault();
  });
})();
