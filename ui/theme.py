"""Points Gradio's controls at the colours in static/base.css."""

import gradio as gr
from pygments.formatters import HtmlFormatter

from .widgets import STATIC

_COLOURS = {
    "body_background_fill": "var(--page)",
    "background_fill_primary": "var(--surface)",
    "background_fill_secondary": "var(--sunken)",
    "body_text_color": "var(--ink)",
    "body_text_color_subdued": "var(--muted)",
    "border_color_primary": "var(--line)",
    "block_background_fill": "transparent",
    "block_title_text_color": "var(--ink)",
    "block_info_text_color": "var(--muted)",
    "input_background_fill": "var(--sunken)",
    "input_background_fill_focus": "var(--sunken)",
    "input_background_fill_hover": "var(--sunken)",
    "input_placeholder_color": "var(--muted)",
    "slider_color": "var(--ink)",
    "button_primary_background_fill": "var(--ink)",
    "button_primary_background_fill_hover": "var(--muted)",
    "button_primary_text_color": "var(--page)",
    "button_primary_text_color_hover": "var(--page)",
    "button_secondary_background_fill": "var(--sunken)",
    "button_secondary_background_fill_hover": "var(--line)",
    "button_secondary_text_color": "var(--ink)",
    "checkbox_border_color": "var(--muted)",
}


def theme() -> gr.themes.Base:
    # The system's fonts, since Gradio's own come from a font service.
    base = gr.themes.Base(
        neutral_hue="stone",
        font=["BlinkMacSystemFont", "Segoe UI", "Inter", "system-ui", "sans-serif"],
        font_mono=["ui-monospace", "SFMono-Regular", "Consolas", "DejaVu Sans Mono", "monospace"],
    )
    return base.set(
        **_COLOURS,
        **{f"{name}_dark": value for name, value in _COLOURS.items()},
        block_border_width="0px",
        block_padding="0px",
        input_radius="10px",
    )


def head() -> str:
    """Style sheets go in as links, since Gradio rewrites the selectors of any CSS that it is given."""
    links = (f'<link rel="stylesheet" href="ui/static/{path.name}">' for path in sorted(STATIC.glob("*.css")))
    code = (
        rule
        for style, scope in (("default", "body:not(.dark) .body pre"), ("github-dark", "body.dark .body pre"))
        for rule in HtmlFormatter(style=style).get_token_style_defs(scope)  # type: ignore[no-untyped-call]
    )
    return f"{''.join(links)}<style>{' '.join(code)}</style>"
