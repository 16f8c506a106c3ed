const ZOOM_STEP = 1.8, PAN_STEP = 60, DRAG_FROM = 4;

// The wheel alone is left to the page, so that scrolling past a map never gets caught in it.
function listenForGestures(canvas, camera, { onMove, onHover, onClick }) {
  const pressed = new Map();
  let travelled = 0;
  const spot = (event) => [event.offsetX, event.offsetY];
  const move = (event, change) => {
    event.preventDefault();
    change();
    onMove();
  };

  canvas.addEventListener("wheel", (event) => {
    const pixels = Math.min(Math.max(event.deltaY * (event.deltaMode ? 30 : 1), -50), 50);
    if (!event.ctrlKey && !event.metaKey) return;
    event.stopPropagation();
    move(event, () => camera.magnify(Math.exp(-pixels / 120), ...spot(event)));
  }, { passive: false });
  canvas.ondblclick = (event) => {
    move(event, () => camera.magnify(event.shiftKey ? 1 / ZOOM_STEP : ZOOM_STEP, ...spot(event)));
  };
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    if (pressed.set(event.pointerId, spot(event)).size === 1) travelled = 0;
  };
  canvas.onpointermove = (event) => {
    if (!pressed.has(event.pointerId)) return onHover(spot(event));
    const [x, y] = spot(event), [lastX, lastY] = pressed.get(event.pointerId);
    const other = [...pressed].find(([id]) => id !== event.pointerId)?.[1];
    const span = (x, y) => Math.hypot(x - other[0], y - other[1]) || 1;
    pressed.set(event.pointerId, [x, y]);
    travelled += Math.hypot(x - lastX, y - lastY);
    if (other) move(event, () => camera.magnify(span(x, y) / span(lastX, lastY), ...other));
    else move(event, () => camera.pan(x - lastX, y - lastY));
  };
  canvas.onpointerup = (event) => {
    if (pressed.delete(event.pointerId) && travelled < DRAG_FROM) onClick(spot(event));
  };
  canvas.onpointercancel = (event) => pressed.delete(event.pointerId);
  canvas.onpointerleave = () => onHover();
  canvas.onkeydown = (event) => {
    const change = {
      ArrowLeft: () => camera.pan(PAN_STEP, 0),
      ArrowRight: () => camera.pan(-PAN_STEP, 0),
      ArrowUp: () => camera.pan(0, PAN_STEP),
      ArrowDown: () => camera.pan(0, -PAN_STEP),
      "+": () => camera.magnify(ZOOM_STEP),
      "=": () => camera.magnify(ZOOM_STEP),
      "-": () => camera.magnify(1 / ZOOM_STEP),
      0: () => camera.reset(),
      Escape: () => onClick(),
    }[event.key];
    if (change && !event.ctrlKey && !event.metaKey && !event.altKey) move(event, change);
  };
}
