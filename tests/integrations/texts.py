QUERY = "When did the Sydney Harbour Bridge open, and who designed the opera house?"
TEXTS = {
    "opened": "The Sydney Harbour Bridge opened in 1932.",
    "crowds": "In 1932, crowds came to see the Sydney Harbour Bridge open.",
    "utzon": "Jørn Utzon designed the opera house.",
    "ferries": "Ferries leave every ten minutes.",
}
FILLER = " ".join(f"Tomatoes in bed {n} need water and a sunny wall." for n in range(20))
LONG = "\n\n".join([FILLER, FILLER.replace("Tomatoes", "Beans"), TEXTS["utzon"], FILLER])
