// The charts of proportions.html. Those that are folded away are drawn when they are opened.
"use strict";
if (GW.data.proportions) {
  const { changes, shares } = GW.data.proportions;
  const folded = GW.byId("more-type-shares");
  const drawShares = (inFold) => shares.forEach((chart, number) => {
    const id = `type-shares-${number}`;
    if (Boolean(folded?.contains(GW.byId(id))) === inFold) GW.draw(id, chart);
  });
  changes.forEach((chart, number) => GW.draw(`type-changes-${number}`, chart));
  drawShares(false);
  folded?.addEventListener("toggle", () => drawShares(true), { once: true });
}
