"""`toolplane demo`: a sample ERP, a gateway before it, and a tour."""
