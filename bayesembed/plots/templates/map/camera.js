const DEEPEST_ZOOM = 2000, MARGIN = 24;

// Which part of the map is in view.
class Camera {
  width = 0;
  height = 0;

  frame(atlas, rows) {
    const inOrder = (column) => Float64Array.from(rows, (row) => column[row]).sort();
    const extent = (places, reaches) => {
      // A few strays would squeeze everything else. Zooming out reaches them.
      const sorted = inOrder(places), skip = Math.floor(rows.length / 100);
      const low = sorted[skip], high = sorted.at(-1 - skip), slack = (high - low) / 2;
      const reach = inOrder(reaches)[rows.length >> 1] * (atlas.flat ? 1 : 0.3);
      return [Math.max(sorted[0], low - slack) - reach, Math.min(sorted.at(-1), high + slack) + reach];
    };
    [this.across, this.up] = [extent(atlas.x, atlas.rx), extent(atlas.y, atlas.ry)];
    this.reset();
  }

  reset() {
    this.x = (this.across[0] + this.across[1]) / 2;
    this.y = (this.up[0] + this.up[1]) / 2;
    this.zoom = 1;
  }

  // In pixels to a unit of the map.
  get scale() {
    const fit = (pixels, [low, high]) => Math.max(pixels - 2 * MARGIN, 1) / (high - low || 1);
    return this.zoom * Math.min(fit(this.width, this.across), fit(this.height, this.up));
  }

  pan(right, down) {
    const scale = this.scale;
    this.x -= right / scale;
    this.y += down / scale;
  }

  // The spot at this pixel stays where it is.
  magnify(factor, left = this.width / 2, top = this.height / 2) {
    this.pan(this.width / 2 - left, this.height / 2 - top);
    this.zoom = Math.min(Math.max(this.zoom * factor, 0.1), DEEPEST_ZOOM);
    this.pan(left - this.width / 2, top - this.height / 2);
  }

  // The pixels of all points, and which of these rows are in view.
  shoot(atlas, rows) {
    const { width, height, scale } = this, origin = [width / 2 - this.x * scale, height / 2 + this.y * scale];
    const left = atlas.x.map((x) => origin[0] + x * scale), top = atlas.y.map((y) => origin[1] - y * scale);
    const visible = rows.filter((row) => left[row] >= 0 && left[row] <= width && top[row] >= 0 && top[row] <= height);
    const radius = Math.min(Math.max(70 / Math.sqrt(visible.length), 1.3), 4.5);
    return { width, height, scale, origin, left, top, visible, radius };
  }
}
