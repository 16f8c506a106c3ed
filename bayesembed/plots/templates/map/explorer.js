const HOVER_REACH = 12, POINTS_AROUND_A_CHOICE = 80;
const HELP = "Hover over a point, or click to hold it. Drag to move. To zoom, double-click, pinch, or hold Ctrl and scroll.";

// The map with its controls. It lives in a shadow tree, which keeps its styles and ids to itself.
class Explorer {
  constructor(host, atlas, css) {
    Object.assign(this, { atlas, camera: new Camera(), matches: new Set() });
    this.build();
    this.showFrame(atlas.timed ? atlas.frames.length - 1 : 0);
    host.attachShadow({ mode: "open" }).append(element("style", "", css), this.node);

    // In a notebook, stray letters are commands, and one of them deletes the cell.
    host.setAttribute("data-lm-suppress-shortcuts", "true");
    for (const type of ["keydown", "keypress", "keyup", "dblclick"]) {
      this.node.addEventListener(type, (event) => event.stopPropagation());
    }
    new ResizeObserver(() => this.redraw()).observe(this.stage);
    this.node.ontransitionend = () => this.redraw(); // a change of theme
    this.watchDensity();
  }

  build() {
    const { atlas, camera } = this, onChoice = (thing) => this.choose(thing);
    this.search = new Search(atlas, { onChoice, onMatch: (things) => this.mark(things) });
    const options = atlas.frames.map((label) => element("option", "", label));
    this.chooser = element("select", "", options, { "aria-label": atlas.frameTitle });
    this.chooser.onchange = () => this.showFrame(this.chooser.selectedIndex);
    const tool = (text, title, act) => button("tool", text, () => this.redraw(act()), { title, "aria-label": title });
    const still = tool("Picture", "Show the still picture", () => {
      still.setAttribute("aria-pressed", this.node.classList.toggle("still"));
    });
    const bar = element("div", "bar", [
      this.search.node,
      options.length > 1 ? element("label", "chooser", [atlas.frameTitle, this.chooser]) : "",
      element("span", "tools", [
        tool("+", "Zoom in", () => camera.magnify(ZOOM_STEP)),
        tool("−", "Zoom out", () => camera.magnify(1 / ZOOM_STEP)),
        tool("Reset", "Reset the map", () => this.reset()),
      ]),
      still,
    ]);

    const about = "The map. Arrow keys move it, and plus and minus zoom.";
    this.ground = element("canvas");
    this.overlay = element("canvas", "overlay", "", { tabindex: 0, role: "application", "aria-label": about });
    this.labels = element("div", "labels", "", { "aria-hidden": "true" });
    this.card = element("div", "card", "", { hidden: "", "aria-live": "polite" });
    this.stage = element("div", "stage", [this.ground, this.overlay, this.labels, this.card]);
    this.legend = legend(atlas, (group) => this.pick(group === this.picked ? undefined : group));
    const notes = element("p", "notes", [...atlas.notes, HELP].join(" "));
    this.node = element("div", "explorer", [bar, this.stage, this.legend, notes, element("slot")]);

    listenForGestures(this.overlay, camera, {
      onMove: () => this.redraw((this.hovered = undefined)),
      onHover: (spot) => this.hover(this.rowAt(spot)),
      onClick: (spot) => this.hold(atlas.thing[this.rowAt(spot)]),
    });
  }

  watchDensity() {
    const density = matchMedia(`(resolution: ${devicePixelRatio}dppx)`);
    density.addEventListener("change", () => this.redraw(this.watchDensity()), { once: true });
  }

  showFrame(frame) {
    const { atlas } = this, isFirst = this.frame === undefined;
    Object.assign(this, { frame, rows: atlas.rowsByFrame[frame], hovered: undefined });
    this.chooser.selectedIndex = frame;
    // Times share one camera, so that points are seen to move.
    if (isFirst || !atlas.timed) this.camera.frame(atlas, atlas.timed ? atlas.rowsByFrame.flat() : this.rows);
    this.redraw();
  }

  choose(thing) {
    const { atlas, camera } = this;
    if (atlas.rowOf(thing, this.frame) === undefined) this.showFrame(atlas.frame[atlas.rowsByThing[thing][0]]);
    const row = atlas.rowOf(thing, this.frame), { width, height } = camera;
    if (this.rows.length > CROWD || !this.shot?.visible.includes(row)) {
      // Close enough to tell it from the points around it, but not so close as to lose its region.
      const apart = this.rows.map((other) => Math.hypot(atlas.x[other] - atlas.x[row], atlas.y[other] - atlas.y[row]));
      const around = Float64Array.from(apart).sort()[Math.min(POINTS_AROUND_A_CHOICE, apart.length - 1)];
      const reach = Math.max(around, 1.3 * atlas.rx[row], 1.3 * atlas.ry[row], 1);
      camera.magnify(Math.max(Math.min(width, height) / (2 * reach * camera.scale), 1 / camera.zoom));
      Object.assign(camera, { x: atlas.x[row], y: atlas.y[row] });
    }
    this.matches = new Set();
    this.redraw(this.hold(thing));
  }

  hold(thing) {
    Object.assign(this, { held: thing, hovered: undefined });
    this.refresh();
  }

  hover(row) {
    if (row !== this.hovered) this.refresh((this.hovered = row));
  }

  mark(things) {
    this.matches = new Set(things);
    this.hold(undefined);
  }

  pick(group) {
    this.picked = group;
    this.legend.querySelectorAll(".group").forEach((key, each) => key.setAttribute("aria-pressed", each === group));
    this.hold(undefined);
  }

  reset() {
    this.camera.reset();
    this.search.clear();
    this.pick(undefined);
  }

  rowAt(spot) {
    let nearest, least = HOVER_REACH;
    for (const row of (spot && this.shot?.visible) ?? []) {
      const distance = Math.hypot(this.shot.left[row] - spot[0], this.shot.top[row] - spot[1]);
      if (distance < least) [nearest, least] = [row, distance];
    }
    return nearest;
  }

  // At the next frame of the screen, `redraw` draws everything and `refresh` only what lies over the points.
  redraw() {
    this.stale = true;
    this.refresh();
  }

  refresh() {
    this.pending ||= requestAnimationFrame(() => {
      this.pending = 0;
      if (!this.stage.clientWidth) return; // not on the page, for now
      if (this.stale) this.drawGround();
      this.drawOverlay();
    });
  }

  drawGround() {
    const { atlas, camera, stage, node } = this;
    Object.assign(camera, { width: stage.clientWidth, height: stage.clientHeight });
    Object.assign(this, { stale: false, shot: camera.shoot(atlas, this.rows), theme: themeOf(node, atlas) });
    node.style.setProperty("--paper", this.theme.paper);
    node.style.colorScheme = this.theme.dark ? "dark" : "light";
    this.overlay.style.touchAction = camera.zoom > 1 ? "none" : "pan-y";
    this.legend.querySelectorAll(".group .mark").forEach((mark, group) => (mark.style.color = this.theme.colors[group]));
    new Painter(this.ground, atlas, this.shot, this.theme).everything(this.rows);
  }

  drawOverlay() {
    const { atlas, shot, matches, picked } = this, painter = new Painter(this.overlay, atlas, shot, this.theme);
    const row = this.hovered ?? atlas.rowOf(this.held, this.frame);
    let named = shot.visible;
    if (row !== undefined) {
      const neighbours = [...new Set(atlas.relations(row).flatMap(([, rows]) => rows))];
      painter.focus(row, neighbours);
      named = [row, ...neighbours];
    } else if (matches.size || picked !== undefined) {
      named = named.filter((each) => (matches.size ? matches.has(atlas.thing[each]) : atlas.group[each] === picked));
      painter.single(named);
    }
    const labelled = placeLabels(this.labels, atlas, shot, named, this.showCard(row));
    if (named.length > CROWD) painter.dots(labelled, 4, this.theme.ink); // or a name could belong to any of them
  }

  // In the corner furthest from its point. Returns the room that it takes.
  showCard(row) {
    const { card, shot } = this;
    card.hidden = row === undefined;
    if (card.hidden) return [];
    if (row !== this.described) card.replaceChildren(...describe(this.atlas, row, (thing) => this.choose(thing)));
    this.described = row;
    card.classList.toggle("held", this.atlas.thing[row] === this.held);
    card.classList.toggle("right", shot.left[row] < 0.45 * shot.width);
    card.classList.toggle("low", shot.width < 640 && shot.top[row] < shot.height / 2);
    return [{ x: card.offsetLeft, y: card.offsetTop, width: card.offsetWidth, height: card.offsetHeight }];
  }
}

// Notebooks run scripts in different places, so the map's element is found by its key. A fit shown twice has two.
function start(key, css, data) {
  for (const host of document.querySelectorAll(`[data-bayesembed-map="${key}"]`)) {
    if (!host.shadowRoot) new Explorer(host, new Atlas(data), css);
  }
}
