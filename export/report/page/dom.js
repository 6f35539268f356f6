// Small helpers for the document. Text from a profile only ever becomes a text node.

/** @param {string} id */
export function byId(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
    const made = document.createElement(tag);
    made.className = className;
    made.append(...children);
    return made;
}

/** @param {() => void} onClick @param {...(Node | string)} children */
export function button(onClick, ...children) {
    const made = element("button", "", ...children);
    made.addEventListener("click", onClick);
    return made;
}

/** @param {Element} parent @param {(Node | string)[]} children */
export function fill(parent, children) {
    parent.textContent = "";
    parent.append(...children);
}

/** @param {Element} toggle @param {boolean} isPressed */
export function press(toggle, isPressed) {
    toggle.setAttribute("aria-pressed", String(isPressed));
}

/** @param {string} colour */
export function swatch(colour) {
    const made = element("span", "swatch");
    made.style.background = colour;
    return made;
}

/** @param {string} name of a variable in the style sheet */
export function themeColour(name) {
    return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * Clears a canvas, and sets it up for drawing in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function beginDrawing(canvas) {
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    context.textBaseline = "middle";
    return context;
}
