// The view, kept in the address's fragment: "#genes&test=2&gene=ISG15" is a section and then the choices.
"use strict";
GW.link = (() => {
  const saved = new URLSearchParams(location.hash.slice(1));
  const readers = new Map();
  let section = [...saved].find(([key, value]) => !value && GW.byId(key))?.[0] ?? "";
  let pending;

  function fragment() {
    const choices = [...readers].map(([key, read]) => [key, String(read())]).filter(([, value]) => value);
    return `#${[section, String(new URLSearchParams(choices))].filter(Boolean).join("&")}`;
  }

  const address = () => location.href.split("#")[0] + fragment();

  /** Once the page's own listeners have run. A page shown from memory, as in a notebook, has no address. */
  function update({ target }) {
    const jump = target.closest?.("a[href^='#']")?.hash.slice(1);
    section = jump ?? target.closest?.("section[id]")?.id ?? section;
    clearTimeout(pending);
    if (location.protocol !== "about:") pending = setTimeout(() => history.replaceState(null, "", address()));
  }

  function goTo(id) {
    const place = Object.assign(GW.byId(id), { tabIndex: -1 });
    section = id;
    place.scrollIntoView();
    place.focus({ preventScroll: true });
  }

  /** Keep what `read` gives in the link, unless it is empty. Gives what the page was opened with, or null. */
  function keep(key, read) {
    readers.set(key, read);
    return saved.get(key);
  }

  /** Keep a menu's choice, and tell `onChange` of new ones. Whether the link chose is the answer. */
  function menu(id, onChange) {
    const select = GW.byId(id);
    if (!select) return false;
    const usual = select.value;
    const wanted = keep(id, () => (select.value === usual ? "" : select.value));
    const isOffered = [...select.options].some(({ value }) => value === wanted);
    if (isOffered) select.value = wanted;
    select.addEventListener("change", () => onChange(select.value));
    return isOffered;
  }

  for (const kind of ["click", "input", "change"]) document.addEventListener(kind, update, true);
  document.addEventListener("click", (event) => {
    const jump = event.target.closest("a[href^='#']");
    if (!jump) return;
    event.preventDefault(); // the browser would put the section in place of the choices
    goTo(jump.hash.slice(1));
  });
  for (const fold of document.querySelectorAll("details[id]")) {
    const usual = fold.open;
    if (keep(fold.id, () => (fold.open === usual ? "" : usual ? "shut" : "open"))) fold.open = !usual;
  }
  GW.byId("copy-link").addEventListener("click", () => {
    const sections = [...document.querySelectorAll("section[id]")];
    section = sections.findLast((each) => each.offsetParent && each.getBoundingClientRect().top < innerHeight / 2)?.id ?? "";
    GW.copy(address(), "Copied a link to this view. It works wherever this file does.");
  });
  addEventListener("hashchange", () => location.reload());
  addEventListener("load", () => section && GW.byId(section).scrollIntoView());
  return { keep, menu, goTo };
})();
