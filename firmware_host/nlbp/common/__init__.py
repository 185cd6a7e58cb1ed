"""What every room uses: text, whole files, warnings, optional libraries."""
