"use strict";
document.body.dataset.drawn = "";
