"""Files as rows of cells, whatever the cells mean: delimited text, spreadsheets, JSON and Parquet."""
