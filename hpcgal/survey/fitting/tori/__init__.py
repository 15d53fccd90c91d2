"""The fit by tori (McMillan & Binney 2013, sections 3.2 and 4). See docs/survey_tori.md."""
