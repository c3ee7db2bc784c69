"""Charts as inline SVG, and the look of every page. A page extends `page.html`."""
