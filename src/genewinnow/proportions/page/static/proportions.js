// The charts of proportions.html.
"use strict";
if (GW.data.proportions) {
  const { changes, shares } = GW.data.proportions;
  changes.forEach((chart, number) => GW.draw(`type-changes-${number}`, chart));
  shares.forEach((chart, number) => GW.draw(`type-shares-${number}`, chart));
}
