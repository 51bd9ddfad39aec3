"""The figures as tables, pictures and pages."""
