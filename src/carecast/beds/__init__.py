"""How many patients a department will decide to admit in the next hours. Times are epoch milliseconds."""
