"""One method a file: arrays and a kernel matrix in, a frozen result out."""
