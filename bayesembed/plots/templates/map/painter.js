const MOST_LINES = 6000, MOST_REGIONS = 100, REGION_DEPTH = 1.2;

// Draws one shot of the camera on a canvas.
class Painter {
  constructor(canvas, atlas, shot, theme) {
    Object.assign(this, { atlas, shot, theme, pen: canvas.getContext("2d") });
    canvas.width = Math.round(shot.width * devicePixelRatio);
    canvas.height = Math.round(shot.height * devicePixelRatio);
    this.pen.scale(devicePixelRatio, devicePixelRatio);
  }

  everything(rows) {
    const { atlas, shot, theme } = this, [x, y] = shot.origin;
    if (atlas.inner) this.stroke(theme.ink, 0.25, 1, [[0, y], [shot.width, y]], [[x, 0], [x, shot.height]]);
    this.someRegions();
    if (atlas.linked && !atlas.flat) {
      const inView = new Set(shot.visible), links = [];
      for (const row of rows) {
        for (const other of atlas.neighbours[row]) if (inView.has(row) || inView.has(other)) links.push([row, other]);
      }
      const stride = Math.ceil(links.length / MOST_LINES), shown = links.filter((_, place) => place % stride === 0);
      // However many and long the lines are, they may darken the picture only so much.
      const length = ([a, b]) => Math.hypot(shot.left[a] - shot.left[b], shot.top[a] - shot.top[b]);
      const ink = shown.reduce((sum, link) => sum + Math.min(length(link), shot.height), 0);
      const opacity = Math.min(Math.max((0.05 * shot.width * shot.height) / ink, 0.025), 0.28);
      for (const link of shown) this.stroke(theme.ink, opacity, 0.7, this.pixels(link));
    }
    this.dots(shot.visible, shot.radius);
  }

  // Fade the map, but for these rows.
  single(rows) {
    this.veil();
    this.dots(rows, Math.max(this.shot.radius, rows.length > 300 ? 1.8 : 3.5));
  }

  focus(row, neighbours) {
    const { atlas, theme } = this, trail = atlas.trail(row);
    this.veil();
    this.region(row, 0.9, 0.16);
    if (atlas.linked) this.stroke(theme.ink, 0.5, 1, ...neighbours.map((other) => this.pixels([row, other])));
    this.stroke(this.color(row), 0.9, 1.6, this.pixels(trail));
    this.dots(trail, 2.2);
    this.dots(neighbours, Math.max(this.shot.radius, 3.5));
    this.dots([row], 6.5);
  }

  veil() {
    Object.assign(this.pen, { fillStyle: this.theme.paper, globalAlpha: 0.72 });
    this.pen.fillRect(0, 0, this.shot.width, this.shot.height);
  }

  // Those of the leading points, until they would pile up too deep to be told apart.
  someRegions() {
    const { atlas, shot } = this;
    let room = REGION_DEPTH * shot.width * shot.height;
    for (const row of shot.visible.slice(0, MOST_REGIONS)) {
      room -= Math.PI * atlas.rx[row] * atlas.ry[row] * shot.scale ** 2;
      if (room < 0) return;
      this.region(row, atlas.flat ? 0.5 : 0.25, 0.025);
    }
  }

  region(row, edge, fill) {
    const { atlas, shot, pen } = this, corr = atlas.corr[row] / 100;
    if (!atlas.rx[row]) return;
    const outline = Array.from({ length: 65 }, (_, step) => {
      const cos = Math.cos((step * Math.PI) / 32), sin = Math.sin((step * Math.PI) / 32);
      const up = atlas.ry[row] * (corr * cos + Math.sqrt(1 - corr ** 2) * sin);
      return [shot.left[row] + shot.scale * atlas.rx[row] * cos, shot.top[row] - shot.scale * up];
    });
    this.stroke(this.color(row), edge, atlas.flat ? 2 : 1, outline);
    Object.assign(pen, { fillStyle: this.color(row), globalAlpha: fill });
    pen.fill();
  }

  // The most important lie on top.
  dots(rows, radius, outline = this.theme.paper) {
    const { atlas, shot, pen, theme } = this, half = 0.89 * radius;
    pen.globalAlpha = 1;
    for (const row of [...rows].reverse()) {
      const x = shot.left[row], y = shot.top[row];
      Object.assign(pen, { fillStyle: this.color(row), strokeStyle: outline, lineWidth: 1.5 });
      pen.beginPath();
      if (atlas.square[row]) pen.rect(x - half, y - half, 2 * half, 2 * half);
      else pen.arc(x, y, radius, 0, 2 * Math.PI);
      if (radius > 3) pen.stroke();
      pen.fill();
      if (!atlas.ringed[row]) continue;
      Object.assign(pen, { strokeStyle: theme.ink, lineWidth: Math.min(radius / 4, 1) });
      pen.beginPath();
      pen.arc(x, y, 1.55 * radius, 0, 2 * Math.PI);
      pen.stroke();
    }
  }

  stroke(strokeStyle, globalAlpha, lineWidth, ...lines) {
    const pen = Object.assign(this.pen, { strokeStyle, globalAlpha, lineWidth });
    pen.beginPath();
    for (const line of lines) line.forEach(([x, y], place) => (place ? pen.lineTo(x, y) : pen.moveTo(x, y)));
    pen.stroke();
  }

  pixels(rows) {
    return rows.map((row) => [this.shot.left[row], this.shot.top[row]]);
  }

  color(row) {
    return this.theme.colors[this.atlas.group[row]];
  }
}

// The notebook's text colour tells whether its theme is dark. Colours are then made paler.
function themeOf(node, atlas) {
  const ink = getComputedStyle(node).color, [red, green, blue] = ink.match(/[\d.]+/g).map(Number);
  const dark = 0.3 * red + 0.59 * green + 0.11 * blue > 140;
  const paler = (hex) => `rgb(${hex.match(/\w\w/g).map((pair) => Math.round(77 + 0.7 * parseInt(pair, 16)))})`;
  const colors = atlas.groups.map(([, color]) => (dark ? paler(color) : color));
  return { ink, dark, colors, paper: dark ? "#1b1e23" : "#ffffff" };
}
