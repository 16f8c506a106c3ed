const LABEL_HEIGHT = 15, LONGEST_LABEL = 170, CROWD = 300, MOST_TRIED = 1200;

// Name as many of these rows as have room, clear of one another and of the boxes that are `taken`.
// Returns those that were named.
function placeLabels(layer, atlas, shot, rows, taken) {
  const ruler = document.createElement("canvas").getContext("2d"), style = getComputedStyle(layer);
  ruler.font = `${style.fontSize} ${style.fontFamily}`;
  const meet = (a, b, gap = 0) => a.x < b.x + b.width + gap && b.x < a.x + a.width + gap
    && a.y < b.y + b.height + gap && b.y < a.y + a.height + gap;
  const dot = (row) => ({ x: shot.left[row] - 3, y: shot.top[row] - 3, width: 6, height: 6 });
  // In a crowd, names must leave the points themselves to be seen.
  const crowded = rows.length > CROWD, spacing = crowded ? 28 : 1, most = crowded ? 30 : 120;
  const dots = crowded ? [] : rows.map(dot), away = 8, boxes = [], labels = [], named = [];

  for (const row of rows.slice(0, MOST_TRIED)) {
    const x = shot.left[row], y = shot.top[row], height = LABEL_HEIGHT;
    if (boxes.some((box) => meet(box, dot(row)))) continue;
    const width = Math.min(Math.ceil(ruler.measureText(atlas.name(row)).width) + 2, LONGEST_LABEL);
    const corners = [
      [x + away, y - height / 2], [x - away - width, y - height / 2],
      [x - width / 2, y - away - height + 2], [x - width / 2, y + away - 2],
    ];
    const [box] = corners
      .map(([x, y]) => ({ x, y, width, height }))
      .filter((box) => box.x >= 0 && box.y >= 0 && box.x + width <= shot.width && box.y + height <= shot.height)
      .filter((box) => !taken.some((other) => meet(box, other)) && !boxes.some((other) => meet(box, other, spacing)))
      .map((box) => ({ ...box, covers: dots.filter((other) => meet(box, other)).length }))
      .sort((a, b) => a.covers - b.covers);
    if (!box || (box.covers && labels.length >= 10)) continue;
    const label = element("bdi", "label", atlas.name(row));
    Object.assign(label.style, { left: `${box.x}px`, top: `${box.y}px`, width: `${width}px`, height: `${height}px` });
    boxes.push(box);
    taken = [...taken, dot(row)];
    labels.push(label);
    if (named.push(row) === most) break;
  }
  layer.classList.toggle("crowded", crowded);
  layer.replaceChildren(...labels);
  return named;
}
