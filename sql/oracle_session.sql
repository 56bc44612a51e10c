-- How Oracle turns dates and numbers into text and back, which otherwise depends on the site's language.
ALTER SESSION SET NLS_DATE_FORMAT = 'YYYY-MM-DD' NLS_NUMERIC_CHARACTERS = '.,'
