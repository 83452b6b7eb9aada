// Makes `prebuilt/`, a JupyterLab "prebuilt extension": a Module Federation container that takes
// every library from the page, and so holds only our own code.

const path = require("node:path");
const { container, sources } = require("webpack");
const { name, version, description, license, devDependencies } = require("./package.json");

const libraries = Object.keys(devDependencies).filter((library) =>
  /^@(codemirror|jupyterlab|lezer|lumino)\//.test(library),
);
const fromThePage = { import: false, singleton: true, requiredVersion: false };

/** Writes the package.json from which Jupyter's server learns what to load. */
function manifest(compiler) {
  compiler.hooks.thisCompilation.tap("manifest", (compilation) => {
    compilation.hooks.afterProcessAssets.tap("manifest", (assets) => {
      const load = Object.keys(assets).find((file) => file.includes("remoteEntry"));
      const jupyterlab = { extension: true, _build: { load, extension: "./extension" } };
      const text = JSON.stringify({ name, version, description, license, jupyterlab }, null, 2);
      compilation.emitAsset("package.json", new sources.RawSource(`${text}\n`));
    });
  });
}

module.exports = {
  mode: "production",
  entry: {},
  output: {
    path: path.resolve(__dirname, "prebuilt"),
    chunkFilename: "static/[name].[contenthash:8].js",
    publicPath: "auto",
    clean: true,
  },
  optimization: { minimize: false, chunkIds: "named", moduleIds: "named" },
  module: { rules: [{ test: /\.(css|svg)$/, type: "asset/source" }] },
  plugins: [
    new container.ModuleFederationPlugin({
      name,
      library: { type: "var", name: ["_JUPYTERLAB", name] },
      filename: "static/remoteEntry.[contenthash:8].js",
      exposes: { "./extension": { import: "./build/index.js", name: "extension" } },
      shared: Object.fromEntries(libraries.map((library) => [library, fromThePage])),
    }),
    manifest,
  ],
};
