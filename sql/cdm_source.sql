-- What the database says about itself.
SELECT cdm_source_name, cdm_source_abbreviation, cdm_holder, source_description, source_release_date,
  cdm_release_date, cdm_version
FROM @cdm_source s
