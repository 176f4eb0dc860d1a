// The maps of the chosen section, and which types' errors go together.
"use strict";
(() => {
  const { data, format, byId } = GW;
  const choice = byId("section");

  function drawMaps() {
    data.sections[choice?.value ?? 0]?.forEach((chart, number) => {
      const [{ shades, names }] = GW.unpack(chart).marks;
      const told = (row) => (names ? `${names[row]}: ` : "") + format.number(shades[row]);
      GW.draw(`map-${number}`, chart, { swap: { spots: { names: told } } });
    });
  }

  GW.link.menu("section", drawMaps);
  drawMaps();
  GW.draw("trade-offs", data.tradeOffs);
})();
