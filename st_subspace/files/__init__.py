"""Read and write users' tables, documents and word lists, in the forms that people save them."""
