"""What results say of themselves, as text, HTML and pandas tables. It knows no result."""
