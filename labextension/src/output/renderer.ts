/** Connects the viewers to the MIME types that `arrkernel/api/display.py` sends. */

import type { IRenderMime } from "@jupyterlab/rendermime";
import { Widget } from "@lumino/widgets";
import { type Passes, Stepper } from "./passes";
import { Picture } from "./picture";

const PICTURE = "application/vnd.arr.picture+json";
const PASSES = "application/vnd.arr.passes+json";

class Renderer extends Widget implements IRenderMime.IRenderer {
  async renderModel({ data }: IRenderMime.IMimeModel): Promise<void> {
    const viewer =
      PASSES in data
        ? new Stepper(data[PASSES] as unknown as Passes)
        : new Picture(String(data["image/svg+xml"]));
    this.node.replaceChildren(viewer.node);
  }
}

/** It is `safe`, and so used in untrusted notebooks, since no output's markup reaches the page. */
export const rendererFactory: IRenderMime.IRendererFactory = {
  safe: true,
  mimeTypes: [PICTURE, PASSES],
  createRenderer: () => new Renderer(),
};
