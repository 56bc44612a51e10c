-- A test for the concepts of some vocabularies that map to a concept or to one of its descendants.
@vocabulary_test AND concept_id IN (
  SELECT r.concept_id_1
  FROM @relationships r
  JOIN @concept_ancestor a ON a.descendant_concept_id = r.concept_id_2
  WHERE r.relationship_id = 'Maps to' AND @ancestor_test
)
