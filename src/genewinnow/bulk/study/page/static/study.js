"use strict";
GW.data.errors.forEach((chart, regime) => GW.draw(`error-${regime}`, chart));
document.body.dataset.drawn = "";
