/**
 * Reads Graphviz's SVG. A notebook may be untrusted, so the picture is rebuilt from a list of
 * harmless elements and attributes: no script, link, style or reference to a URL survives.
 */

const NAMESPACE = "http://www.w3.org/2000/svg";
const SHAPES = new Set(["g", "path", "polygon", "polyline", "ellipse", "text"]);
const ATTRIBUTES =
  /^(d|points|[cr]?[xy]|transform|viewBox|text-anchor|font-[a-z]+|(fill|stroke)(-[a-z]+)?)$/;
const PLAIN_VALUE = /^(?:[\w\s.,#%-]|(?:scale|rotate|translate)\([\d\s.,-]*\))*$/;

/** An element's `id` becomes `data-id`, and its `<title>`, which has its source, `data-source`. */
export function readSvg(text: string): SVGSVGElement {
  const parsed = new DOMParser().parseFromString(text, "image/svg+xml");
  return rebuild(parsed.documentElement, document.createElementNS(NAMESPACE, "svg"));
}

function rebuild<Copy extends SVGElement>(original: Element, copy: Copy): Copy {
  for (const { name, value } of original.attributes) {
    if (name === "id") copy.dataset.id = value;
    else if (ATTRIBUTES.test(name) && PLAIN_VALUE.test(value)) copy.setAttribute(name, value);
  }
  if (original.localName === "text") copy.textContent = original.textContent;
  for (const child of original.children) {
    const tag = child.localName === "a" ? "g" : child.localName;
    if (tag === "title") copy.dataset.source = child.textContent;
    else if (SHAPES.has(tag)) copy.append(rebuild(child, document.createElementNS(NAMESPACE, tag)));
  }
  return copy;
}
