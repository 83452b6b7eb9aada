-- | Sparse matrices in compressed rows (CSR). A SciPy sparse matrix or array of any format can be
-- used in a cell, or passed to a parameter of this type.

-- | Sparse matrices in compressed rows.
module sparse = {
  -- | An `m` by `n` matrix with `k` entries, as in `sparse.csr [n] [n] [] f64`. Row `i` has the
  -- entries from `starts[i]` up to `ends[i]`, and `indices` are their columns. Entries in one place
  -- add up. `columns` holds nothing but the size `n`.
  type csr [m] [n] [k] 't =
    {data: [k]t, indices: [k]i32, starts: [m]i64, ends: [m]i64, columns: [n]()}

  local def row_total [m] [n] [k] 'number (a: csr [m] [n] [k] number) (x: [n]number) (i: i64) =
    let (start, end) = (at a.starts i, at a.ends i)
    in total (map2 (\item j -> item * x[j]) a.data[start:end] a.indices[start:end])

  -- | The row, column and value of each entry.
  local def entries [m] [n] [k] 't (a: csr [m] [n] [k] t) : *[](i64, i64, t) =
    let item i j = (i, i64.i32 a.indices[at a.starts i + j], a.data[at a.starts i + j])
    in expand (\i -> at a.ends i - at a.starts i) item (iota m)

  -- | The `m` by `n` matrix with these values at these rows and columns.
  --
  -- >>> sparse.to_dense (sparse.from_coo 2 2 [1, 0, 1] [0, 1, 0] [1, 2, 3])
  -- [[0, 2], [4, 0]]
  def from_coo [k] 't (m: i64) (n: i64) (rows: [k]i64) (columns: [k]i64) (values: [k]t)
      : csr [m] [n] [k] t =
    let inside i j = 0 <= i && i < m && 0 <= j && j < i64.min n (i64.i32 i32.highest)
    let order = assert (and (map2 inside rows columns) `otherwise` "an entry lies outside the matrix")
                  (argsort rows)
    let lengths = hist (+) 0 m rows (replicate k 1)
    let ends = scan (+) 0 lengths
    in {data = gather values order, indices = map i32.i64 (gather columns order),
        starts = map2 (-) ends lengths, ends, columns = replicate n ()}

  -- | The elements of a dense matrix that are not zero.
  --
  -- >>> (sparse.from_dense [[0, 2], [4, 0]]).data
  -- [2, 4]
  def from_dense [m] [n] 'number (a: [m][n]number) : ?[k].csr [m] [n] [k] number =
    let kept = filter (\i -> at (flatten a) i != 0) (iota (m * n))
    let lengths = map (count (!= 0)) a
    let ends = scan (+) 0 lengths
    in {data = gather (flatten a) kept, indices = map (\i -> i32.i64 (i % n)) kept,
        starts = map2 (-) ends lengths, ends, columns = replicate n ()}

  -- | The dense matrix.
  --
  -- >>> sparse.to_dense (sparse.from_dense [[0, 2], [4, 0]])
  -- [[0, 2], [4, 0]]
  def to_dense [m] [n] [k] 'number (a: csr [m] [n] [k] number) : *[m][n]number =
    let (rows, columns, values) = unzip3 (entries a)
    in reduce_by_index_2d (replicate m (replicate n 0)) (+) 0 (zip rows columns) values

  -- | A sparse matrix times a vector.
  --
  -- >>> sparse.matvec (sparse.from_dense [[0, 2], [4, 0]]) [1, 10]
  -- [20, 4]
  def matvec [m] [n] [k] 'number (a: csr [m] [n] [k] number) (x: [n]number) : *[m]number =
    tabulate m (row_total a x)

  -- | The transpose of a sparse matrix times a vector.
  --
  -- >>> sparse.vecmat [1, 10] (sparse.from_dense [[0, 2], [4, 0]])
  -- [40, 2]
  def vecmat [m] [n] [k] 'number (x: [m]number) (a: csr [m] [n] [k] number) : *[n]number =
    let (rows, columns, values) = unzip3 (entries a)
    in hist (+) 0 n columns (map2 (\i item -> at x i * item) rows values)

  -- | A sparse matrix times a dense one.
  --
  -- >>> sparse.matmul (sparse.from_dense [[0, 2], [4, 0]]) [[1, 2], [3, 4]]
  -- [[6, 8], [4, 8]]
  def matmul [m] [n] [k] [p] 'number (a: csr [m] [n] [k] number) (b: [n][p]number) : *[m][p]number =
    tabulate m (\i -> map (\column -> row_total a column i) (transpose b))
}
