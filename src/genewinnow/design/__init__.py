"""The study's design, from a table of cells or of samples. It knows no genes and needs no counts.

Import from the modules: this file stays empty of code, because `--help` reads `question`.

`samples.read_samples(table, question, caller)` gives `Samples`: the rows (one for each cell type,
donor, condition and sample), each input row's `group` and `status`, the coded covariates, the design's
`columns`, the pairing, the `contrasts` and the `notes`.

- A sample sheet is a table with `Question.summed`.
- With an empty `Question.condition` there are rows and covariates, but no contrasts.
- With an empty `Question.donor` each sample is its own donor; cells without samples are one specimen.
- `labels.Caller` holds what differs between analyses: their names for the options, and whether a
  control that was not named is guessed.
- `Samples.without` drops further cells, `labels_of` and `of_cells` give the cells' labels and
  columns, and `means` averages values of cells by row.

`subsets` takes one cell type's rows: `describe_rows` says which are large enough, `select_rows` gives
their design matrix and independent units, and `why_untestable` says why they cannot estimate a contrast.

`compare.compare_values(samples, values)` does all that, and tests any values of the rows. It gives a
tidy table with a status. `compare.require_testable(samples)` refuses a hopeless design beforehand.
"""
