"""Documents -> sentences -> store -> candidates. Knows no BART and no ParlAI."""
