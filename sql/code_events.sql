-- The codes of the members or of the background sample, each with its place in time:
-- its look-back windows, or its day and its discharge day.
@rules
SELECT @distinct person_id, table_number, concept_id, source_concept_id, source_value, @value_and_place
FROM (
  SELECT u.person_id, j.index_day, u.table_number, u.concept_id, u.value_concept_id, u.source_concept_id,
    CASE WHEN @needs_value THEN @short_value END AS source_value,
    DATEDIFF(DAY, j.index_date, u.event_date) AS event_day,
    DATEDIFF(DAY, j.index_date, @end_date) AS end_day
  FROM (
    @events
  ) u
  JOIN members j ON j.person_id = u.person_id
  @visit_join
  WHERE u.event_date IS NOT NULL AND @visit_test
) dated
WHERE @day_test
