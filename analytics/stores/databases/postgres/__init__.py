"""PostgreSQL, through binary COPY in ADBC."""
